"""Fill the scripts' environment. This runs inside it, when it holds only pip."""
