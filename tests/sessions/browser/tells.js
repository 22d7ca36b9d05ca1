// Gives the names of the signs of automation that a page can see.
(async () => {
  const hints = await navigator.userAgentData.getHighEntropyValues(["architecture", "fullVersionList"]);
  const gl = document.createElement("canvas").getContext("webgl");
  const worker = new SharedWorker("/worker.js");
  const inWorker = await new Promise((done) => (worker.port.onmessage = (event) => done(event.data)));
  const card = gl ? gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL) : "";
  return Object.entries({
    webdriver: navigator.webdriver,
    agent: /Headless/.test(navigator.userAgent + JSON.stringify(hints)),
    worker: /Headless/.test(inWorker),
    hints: !hints.architecture || !hints.fullVersionList.length,
    screen: screen.width <= 800 || outerWidth > screen.width || outerHeight <= innerHeight,
    card: /SwiftShader/.test(card),
    globals: Object.getOwnPropertyNames(window).some((name) => /^(cdc_|__pw|__playwright)/.test(name)),
  }).filter(([, shows]) => shows).map(([name]) => name);
})();
