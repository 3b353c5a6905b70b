// The page's own types. Those of the routes are in the namespace `Api`, which is generated: see protocol.d.ts.

type Child = Node | string | false | null | undefined | Child[];
type Page = (context: PageContext) => Promise<Child>;
/** `signal` fires when the user leaves the page. */
type PageContext = { about: Api.About; parts: string[]; query: URLSearchParams; signal: AbortSignal };
/** A range of UTF-8 bytes, without its end. */
type Span = [number, number];
