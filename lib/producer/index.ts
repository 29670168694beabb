export { createProducer, type ProducerHandler, type ProducerReply } from "./create-producer.js";
export { createSourceHandler, type SourceHandler, type SourceReply } from "./source-handler.js";
