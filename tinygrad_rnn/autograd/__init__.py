"""The engine. Read it in this order: ops, graph, sums, tensor; then scope, custom, arrays and memory."""
