"""Spreadsheets, JSON files and chat logs, as people save them."""
