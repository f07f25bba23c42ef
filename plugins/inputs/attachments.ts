/** Images that go with a task's prompt. */

import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import {
  asksJudges,
  attachmentsOf,
  dataUrl,
  digest,
  getOrAdd,
  InputError,
  isFile,
  isFolder,
  isWebAddress,
  type Loader,
  MB,
  type Plugin,
  quote,
  readBytes,
  Text,
  validate,
} from "../../eval.ts";

const IMAGE_BYTES = 20 * MB;
const namesByLoader = new WeakMap<Loader, Map<string, string>>();
const IMAGE_SIGNATURES = { png: /^\x89PNG/, jpeg: /^\xff\xd8\xff/, gif: /^GIF8/, webp: /^RIFF.{4}WEBP/s };

/** An image's name in messages. Links are followed first, so none leads out of the workspace. */
function loadImage(name: string, taskFile: string, place: () => string, loader: Loader): string {
  if (isWebAddress(name)) return name;
  const refuse = (cause: string) => new InputError(`${place()}: the image ${quote(name)} ${cause}`);
  const file = path.resolve(path.dirname(taskFile), name);
  if (!namesByLoader.has(loader)) namesByLoader.set(loader, new Map());
  return getOrAdd(namesByLoader.get(loader) as Map<string, string>, file, () => {
    if (!isFile(file)) throw refuse(isFolder(file) ? "is not a file" : "does not exist");
    if (fs.statSync(file).size > IMAGE_BYTES) {
      throw refuse(`is larger than the limit of ${IMAGE_BYTES / MB} MB`);
    }
    const inside = path.relative(fs.realpathSync("."), fs.realpathSync(file));
    if (inside.split(path.sep)[0] === ".." || path.isAbsolute(inside)) throw refuse("is outside the workspace");
    const bytes = readBytes(file, IMAGE_BYTES);
    const [type] =
      Object.entries(IMAGE_SIGNATURES).find(([, start]) => start.test(bytes.toString("latin1", 0, 12))) ?? [];
    if (!type) throw refuse("is not a PNG, JPEG, GIF or WebP file");
    const stored = `images/${digest(bytes)}.${type}`;
    loader.files.set(stored, file);
    return stored;
  });
}

const KEYS = { images: z.array(Text).optional() };

export const attachments: Plugin = {
  taskKeys: KEYS,
  taskSteps: [
    (draft, loader, next) => {
      const { source, file } = draft;
      if (!source.value.images) return next(draft);
      const { images = [] } = validate(z.object(KEYS), source);
      const urls = images.map((name, index) => loadImage(name, file, () => source.place(["images", index]), loader));
      return next({ ...draft, attachments: urls.map((url) => ({ type: "image_url", image_url: { url } })) });
    },
  ],
  inline(part, files) {
    const file = part.type === "image_url" && files.get(part.image_url.url);
    return file ? { type: "image_url", image_url: { url: dataUrl(file) } } : part;
  },
  preflights: [
    ({ tasks, judges, plugins }, listings) =>
      [...listings].flatMap(([contestant, { modalities }]) => {
        const seen = judges.includes(contestant)
          ? tasks.filter((task) => task.rubric || asksJudges(task.checker, plugins.checkers))
          : tasks;
        const id =
          modalities?.includes("image") === false &&
          seen.find(({ messages }) => attachmentsOf(messages).length > 0)?.id;
        return id
          ? `model ${contestant.profile.handle}: takes no images, which ${id} sends. Leave it out with --tasks '!${id}'.`
          : [];
      }),
  ],
};
