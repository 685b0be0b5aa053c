name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Linux, system: ubuntu-latest, torch: 2.13.0, extras: "box2d,bullet,dmc,ray"}
          - {name: macOS, system: macos-latest, torch: 2.13.0, extras: box2d}
          - {name: Windows, system: windows-latest, torch: 2.13.0, extras: box2d}
          - name: Oldest versions
            system: ubuntu-latest
            torch: 2.11.0
            extras: "box2d,bullet,ray"
            options: --constraint .ci/oldest.txt
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1"  # the tests read the manual without naming its encoding
    steps:
      - name: Check links out as text files, as most clones on Windows do
        if: runner.os == 'Windows'
        run: git config --global core.symlinks false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install EGL, through which MuJoCo renders without a display
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0
      - name: Install torch's CPU build
        run: pip install torch==${{ matrix.torch }} --index-url https://download.pytorch.org/whl/cpu
      - name: Install the library
        run: pip install -e ".[dev,mujoco,atari,envpool,multiagent,offline,export,tune,${{ matrix.extras }}]" ${{ matrix.options }}
      - name: Check the source
        if: matrix.name == 'Linux'
        run: ruff check . && ruff format --check . && lint-imports && mypy && mkdocs build
      - name: Train as the README does
        run: python train.py fit --config ppo/cartpole --data.steps 2048 --out "$RUNNER_TEMP/run"
      - name: Test
        run: pytest -n 2
