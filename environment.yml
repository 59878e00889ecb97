name: rs-learning
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - qgis=3.44
  - numpy
  - scipy
  - scikit-learn
  - distributed
  - pytest
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
  - setuptools>=77
  - pip
  - pip:
      - bandit
      - import-linter
      - pytest-qgis
      - pytest-qt
      - scikit-activeml  # a reference in tests, and a peer in benchmarks
      - opencv-contrib-python-headless  # a peer in benchmarks
      - scikit-image  # a reference in tests
