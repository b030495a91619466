// The server's token. It stays in this tab, and travels only in a header.

const token = {
  value: tabStorage.read("token") ?? "",
  asking: undefined,

  /** Every request that is refused meanwhile waits for the same answer. */
  ask() {
    token.asking ??= new Promise((resolve) => {
      // A header can hold nothing else.
      const field = el("input", { id: "token", type: "password", required: true, autocomplete: "off",
                                  pattern: "\\s*[ -~]*[!-~]\\s*", title: "A token has only ASCII characters." });
      const form = el("form", {},
        el("h2", {}, "This server needs a token"),
        token.value && failure(new Error("The server refused that token.")),
        el("label", { htmlFor: "token", className: "faint" }, "Access token, from whoever runs the server"),
        field, el("button", { className: "primary" }, "Continue"));
      const dialog = el("dialog", { id: "sign-in", ariaLabel: "Sign in" }, form);
      form.onsubmit = (event) => {
        event.preventDefault();
        tabStorage.write("token", token.value = field.value.trim());
        token.asking = undefined;
        dialog.remove();
        resolve();
      };
      // Nothing works without it, so Escape does not dismiss it.
      dialog.onclose = () => dialog.isConnected && dialog.showModal();
      document.body.append(dialog);
      dialog.showModal();
    });
    return token.asking;
  },
};
