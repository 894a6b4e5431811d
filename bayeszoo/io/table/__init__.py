"""Tables as people save them: CSV, TSV, Excel and Parquet, gzipped text, and standard input."""

from bayeszoo.io.table.source import Table, read_table, scan_table

__all__ = ["Table", "read_table", "scan_table"]
