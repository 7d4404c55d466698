"""Turns facts into a decision. Nothing here touches a warehouse."""
