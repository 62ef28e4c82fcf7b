// Reads an answer's body through OpenAI's Node SDK, and prints the size of each part as it comes.
import OpenAI from "openai";

const [url, apiKey, input] = process.argv.slice(2);
const client = new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
const answer = await client.audio.speech.create({ model: "tts-1", voice: "alloy", input, response_format: "pcm" });
for await (const part of answer.body) console.log(part.length);
