// Templates make elements and text nodes, and never parse their values, so whatever an agent wrote stays text.
import htm from "htm";
import { createContext, h } from "preact";

export const html = htm.bind(h);

// On paper nothing can be clicked, so lists that are cut short on a screen are whole there.
export const IsPrinting = createContext(false);
