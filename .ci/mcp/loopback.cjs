// Loaded before a server of somebody else's that takes no address. It binds it to a free port on loopback, and adds
// that port to the file that PORT_FILE names.

const { Server } = require("node:net");
const listen = Server.prototype.listen;

Server.prototype.listen = function (...given) {
  this.once("listening", () => require("node:fs").appendFileSync(process.env.PORT_FILE, `${this.address().port}\n`));
  return listen.call(this, 0, "127.0.0.1", ...given.filter((argument) => typeof argument === "function"));
};
