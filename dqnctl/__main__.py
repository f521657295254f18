from dqnctl.cli.app import app

app(prog_name="dqnctl")
