"""These tests cover `indextts_runtime`, folder by folder."""
