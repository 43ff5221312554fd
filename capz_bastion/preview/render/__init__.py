"""A PlanReport as text or as a Mermaid flowchart. `PlanReport.wire` gives the JSON form."""
