/** Which task a model gets next: the next of the random order, or the hardest that it has left. */

/** How often one model's tasks are sorted by hardness, at most. Sorting for each call would be too slow. */
const SORTS = 32;

/** How often all the models together have missed each task. */
export class Hardness {
  private readonly misses: Float64Array;
  private readonly answers: Uint32Array;

  constructor(
    readonly tasks: number,
    private readonly bar: number,
  ) {
    this.misses = new Float64Array(tasks);
    this.answers = new Uint32Array(tasks);
  }

  add(task: number, rate: number): void {
    this.misses[task] += 1 - rate;
    this.answers[task]++;
  }

  /** One imaginary answer at the bar puts a task that nobody has tried between those missed and those passed. */
  of(task: number): number {
    return (this.misses[task] + 1 - this.bar) / (this.answers[task] + 1);
  }
}

const [UNASKED, IN_ORDER, AS_HARD, RETURNED] = [0, 1, 2, 3];

/** One model's way through the tasks of one requirement. */
export class TaskOrder {
  inFlight = 0;
  private readonly states: Uint8Array;
  private firstUnasked = 0;
  private hardestLast: number[] = [];
  /** It starts with an imaginary miss in three, so that the hard tasks get a try. */
  private readonly onHard = { misses: 1, answers: 3 };

  constructor(private readonly hardness: Hardness) {
    this.states = new Uint8Array(hardness.tasks);
  }

  get missRateOnHard(): number {
    return this.onHard.misses / this.onHard.answers;
  }

  get hasTasksLeft(): boolean {
    while (this.states[this.firstUnasked] > UNASKED) this.firstUnasked++;
    return this.firstUnasked < this.states.length;
  }

  takeInOrder(): number {
    while (this.states[this.firstUnasked] !== UNASKED) this.firstUnasked++;
    return this.take(this.firstUnasked);
  }

  takeHardest(): number {
    for (;;) {
      const task = this.hardestLast.pop();
      if (task === undefined) this.hardestLast = this.findHardest().reverse();
      else if (this.states[task] === UNASKED) return this.take(task, AS_HARD);
    }
  }

  /** A stored answer returns without having been taken. */
  markReturned(task: number, rate: number | null): void {
    const state = this.states[task];
    if (state === RETURNED) throw new Error(`Task ${task} was recorded twice for one model.`);
    if (state !== UNASKED) this.inFlight--;
    if (state === AS_HARD && rate !== null) {
      this.onHard.misses += 1 - rate;
      this.onHard.answers++;
    }
    this.states[task] = RETURNED;
  }

  /** A task that was chosen for another requirement is taken here too. */
  take(task: number, state = IN_ORDER): number {
    this.states[task] = state;
    this.inFlight++;
    return task;
  }

  private findHardest(): number[] {
    const { states, hardness } = this;
    const unasked = [...states.keys()].filter((task) => states[task] === UNASKED);
    return unasked.sort((a, b) => hardness.of(b) - hardness.of(a)).slice(0, Math.ceil(states.length / SORTS));
  }
}
