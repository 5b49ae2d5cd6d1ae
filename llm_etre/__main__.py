from llm_etre.cli import main

main()
