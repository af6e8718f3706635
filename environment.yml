# The same product from conda-forge, on Linux with or without a GPU. Conda picks the CuPy build that fits the driver.
#   conda env create -f environment.yml && conda activate cuda-clinic && clinic start
name: cuda-clinic
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - bubblewrap
  - charset-normalizer>=3.4
  - cuda-bindings>=12.9
  - cuda-pathfinder>=1.4.2
  - cupy>=14,<15
  - executing>=2.2
  - ipywidgets>=8.1
  - jinja2>=3.1
  - jupyterlab>=4.2
  - llvmlite>=0.44
  - markdown-it-py>=3
  - msgspec>=0.19
  - nbgrader>=0.9.5,<0.10
  - numpy>=2
  - pillow>=10
  - psutil>=6
  - pyelftools>=0.32
  - python-dateutil>=2.9
  - rich>=13
  - typer>=0.15
  - pip
  - pip:
      - . # CUDA Clinic itself, with the NVRTC 13 and the headers that its emulator uses whatever the driver
