"""The options of every command, as argparse declares them. These modules stay light, so --help is quick."""
