// The script keeps pages current, sends forms without leaving the page, and keeps drafts. All HTML comes from the
// server, and every page works without the script.
//
// Each module listens for the event `updated`, which is sent now and whenever the page has changed.

import "./editor.js";
import "./forms.js";
import "./keys.js";
import "./run.js";
import { start } from "./page.js";

start();
