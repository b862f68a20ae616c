// Sends the commands on standard input through ioredis, and prints each reply as redis-cli --csv does.

const fs = require("node:fs");
const Redis = require("ioredis");

async function main(address, password) {
  const [host, port] = address.split(":");
  const client = new Redis({ host, port, password });
  client.on("error", (error) => {
    throw error;
  });
  const [first, ...rest] = fs.readFileSync(0, "utf8").trim().split("\n").map((line) => line.split(" "));
  const replies = [await client.call(...first), ...(await Promise.all(rest.map((command) => client.call(...command))))];
  console.log(replies.join("\n"));
  await client.quit();
}

main(...process.argv.slice(2));
