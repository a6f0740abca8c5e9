"""The compiled loops. They check nothing: the stages that call them do."""
