// Enters text that typing would change, and tells whether it did. WebDriver runs this as the body of a function.
const [field, text, hasKeys] = arguments;

// These take keys part by part, in the order of the browser's locale.
if (["color", "date", "datetime-local", "month", "range", "time", "week"].includes(field.type)) {
  field.value = text;
  if (!field.value) return false;
  for (const name of ["input", "change"]) field.dispatchEvent(new Event(name, { bubbles: true }));
  return true;
}
if (!hasKeys) return false;
field.focus();
document.execCommand("insertText", false, field.localName === "input" ? text.replace(/\r\n?|\n/g, " ") : text);
return true;
