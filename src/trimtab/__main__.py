import trimtab

if trimtab._IS_CLIENT_ONLY:
    raise SystemExit(trimtab._NEEDS_ALL.format("The trimtab command"))

from trimtab.cli import main

main(prog_name="trimtab")
