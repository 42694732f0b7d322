"""The rules that `list` leaves out."""

from dsh_pm.checks.config import home_files, report

config_values = report.config_values
RULES = (report.mcp_server_names, *home_files.RULES)
