"""These tests cover `indextts_export`, folder by folder."""
