// Templates. A string put into one only ever becomes text, so users' text cannot become markup.

import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);
