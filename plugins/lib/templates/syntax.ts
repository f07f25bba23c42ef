/** Tells templates from plain texts, without loading what fills them in. */

export const hasTemplate = (text: string) => /\{[{%]/.test(text);

/** Whether a template is one `{{ … }}`, with nothing but spaces around it. */
export const isLone = (text: string) => /^\s*\{\{[^{}]*\}\}\s*$/.test(text);

/** Stands in a task for a value that is made from a template, once a row has filled that in. */
export class Derived {
  constructor(
    readonly template: string,
    readonly derive: (filled: string, dataFolder: string) => unknown,
  ) {}
}
