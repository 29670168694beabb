import { createServer } from "node:http";
import { publish } from "debounce-for";
import { reindexProduct } from "./reindex.js";

export const server = createServer(async (request, response) => {
  const productId = /^\/products\/([\w-]+)\/changed$/.exec(request.url ?? "")?.[1];
  if (request.method !== "POST" || !productId) return response.writeHead(404).end();
  try {
    await publish(reindexProduct, { productId });
    response.writeHead(202).end();
  } catch (error) {
    console.error(error);
    response.writeHead(503).end();
  }
}).listen(Number(process.env.PORT ?? 8080), process.env.HOST);
