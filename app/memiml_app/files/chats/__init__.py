"""Turns chat logs, apps' exports and sheets of questions and answers into dialogues."""
