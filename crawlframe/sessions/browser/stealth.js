// Runs before a page's own scripts. It covers the tells that no flag of Chromium removes.
(() => {
  // chromedriver keeps copies of the built-ins under names that pages look for.
  for (const name of Object.getOwnPropertyNames(window)) {
    if (name.startsWith("cdc_")) delete window[name];
  }

  // A machine with no graphics card draws with SwiftShader, which a desktop hardly ever does.
  const UNMASKED_VENDOR = 0x9245;
  const UNMASKED_RENDERER = 0x9246;
  const card = new Map([
    [UNMASKED_VENDOR, "Google Inc. (Intel)"],
    [UNMASKED_RENDERER, "ANGLE (Intel, Mesa Intel(R) UHD Graphics 620 (KBL GT2), OpenGL 4.6)"],
  ]);
  for (const kind of [window.WebGLRenderingContext, window.WebGL2RenderingContext]) {
    if (!kind) continue;
    // A proxy, unlike a wrapper, still prints as native code.
    kind.prototype.getParameter = new Proxy(kind.prototype.getParameter, {
      apply(real, context, [parameter]) {
        const value = real.call(context, parameter);
        const hide = value && card.has(parameter) && /SwiftShader/.test(real.call(context, UNMASKED_RENDERER));
        return hide ? card.get(parameter) : value;
      },
    });
  }
})();
