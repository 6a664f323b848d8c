// Beside a player in a notebook: once the player has started, give it room, and take its still picture away.

addEventListener("message", ({ source, data }) => {
  for (const player of document.querySelectorAll("iframe")) {
    if (player.className === "tinygrad-rnn-player" && player.contentWindow === source && data.playerHeight) {
      player.style.height = `${Number(data.playerHeight)}px`;
      player.nextElementSibling?.remove();
    }
  }
});
