"""The review pages, on which owners read proposals and sign them with a passkey."""
