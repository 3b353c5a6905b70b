// The page's own types. Those of the routes are in the namespace `Api`, which is generated: see protocol.d.ts.

type Child = Node | string | false | null | undefined | Child[];
type Page = (context: PageContext) => Promise<Child>;
/** `signal` fires when the user leaves the page. */
type PageContext = { about: Api.About; parts: string[]; query: URLSearchParams; signal: AbortSignal };
/** A range of UTF-8 bytes, without its end. */
type Span = [number, number];
/** What a device keeps of a link. `secret` is there only until it has been used. */
type Pairing = { gateway: string; room: string; hostKey: string; secret?: string };
type Bytes = Uint8Array<ArrayBuffer>;
/** Sends a request to one session, and gives the data of its response. */
type Ask = (request: Api.Request) => Promise<any>;
/** The desktop window's way to do what a page cannot. */
interface Window {
  ipc?: { postMessage(message: string): void };
}
