// The shape of the types that `tickwire schema --typescript` writes.

/** A game's types, each kind by name. */
export interface Game {
  components: object;
  resources: object;
  input: object;
  events: object;
  calls: object;
  replies: object;
}

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- without a game's types, nothing is known of its values
type Unknown = Record<string, any>;

/** A game whose types are not known. */
export interface AnyGame {
  components: Unknown;
  resources: Unknown;
  input: Unknown;
  events: Unknown;
  calls: Unknown;
  replies: Unknown;
}

export type Name<Kind> = keyof Kind & string;

/** A value to send. Fields that are left out are zero, false or empty. */
export type Sent<T> = T extends readonly unknown[] | Uint8Array | Map<unknown, unknown> ? T : T extends object ? Partial<T> : T;

/** An entity is a plain object with its components, by name. Those in `Has` are sure to be there. */
export type Entity<Components, Has extends keyof Components = never> = Partial<Components> & { [Key in Has]: Components[Key] };
