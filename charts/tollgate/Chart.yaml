apiVersion: v2
name: tollgate
description: A shared egress firewall and credential proxy for AI agents
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [agents, budget, firewall, proxy]
