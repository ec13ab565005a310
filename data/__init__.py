"""The example tables, their study files and credits."""
