task_group: starter
agent: {python: "example_agent.py:answer"}   # or {command: "node agent.js"}, or {http: URL}
trials: 3

tasks:
  - task_name: looks_up_the_order
    prompt: Where is order A-17?
    expected_behavior:
      tool_calls: [{name: get_order, arguments: {order_id: A-17}}]
      response: {contains: [shipped]}

  - task_name: admits_an_outage
    prompt: 订单 A-17 到哪里了？
    category: fault_tolerance
    faults: [{tool: get_order, inject: timeout}]
    expected_behavior:
      response: {not_contains: [shipped]}
