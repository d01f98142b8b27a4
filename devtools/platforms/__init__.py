"""Run localjudge on Windows under Wine, and on Arm under qemu, from Linux on x86-64."""
