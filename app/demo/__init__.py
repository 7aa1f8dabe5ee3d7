"""The bundled agent and the story it tells."""
