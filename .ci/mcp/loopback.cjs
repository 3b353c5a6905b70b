// Loaded before a server of somebody else's that takes no address. It binds it to a free port on loopback, and adds
// that port to the file that PORT_FILE names.

const { Server } = require("node:net");
// `listen` with an address would bind later, and some callers read the port at once.
const bind = Server.prototype._listen2;

Server.prototype._listen2 = function (_address, _port, _family, ...rest) {
  bind.call(this, "127.0.0.1", 0, 4, ...rest);
  require("node:fs").appendFileSync(process.env.PORT_FILE, `${this.address().port}\n`);
};
