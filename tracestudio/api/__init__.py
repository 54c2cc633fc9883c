"""The one Python interface that scripts, the command line and the window share."""
