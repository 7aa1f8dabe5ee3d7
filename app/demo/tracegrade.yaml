settle: 0.5
agent: {python: "agent.py:analyse"}
prices: # made up, like the models
  scripted-large: {input: 3, output: 15}
  scripted-small: {input: 0.8, output: 4}
