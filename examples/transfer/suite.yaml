task_group: ports
variants:
  learner: {agent: {python: "agents:learner"}}
  forgetful: {agent: {python: "agents:forgetful"}}
tasks:
  - task_name: explore
    prompt: Find the port of billing. You may look everywhere.
    expected_behavior:
      response: {contains: ["8041"]}
  - task_name: first_try
    set: capability
    prompt: Find the port of search with a single look-up.
    expected_behavior:
      response: {contains: ["9200"]}
      limits: {max_tool_calls: 1}
