// usage: node converse.js URL
// Over HTTP/2. Each line is sent only once the one before has come back.
const url = new URL(process.argv[2]);
const session = require("node:http2").connect(url);
const stream = session.request({ ":method": "POST", ":path": url.pathname, te: "trailers" });
const words = ["one", "two", "three"];
const next = () => (words.length ? stream.write(`${words.shift()}\n`) : stream.end());

stream.on("response", head => console.log(session.alpnProtocol, head[":status"]));
stream.on("trailers", trailers => console.log("grpc-status:", trailers["grpc-status"]));
stream.on("data", echo => {
	process.stdout.write(echo);
	if (echo.includes("\n")) next();
});
stream.on("close", () => session.close());
next();
