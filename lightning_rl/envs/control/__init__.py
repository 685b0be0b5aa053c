"""DeepMind Control: its suite by id, and the tasks of DAC's transfer experiment."""
