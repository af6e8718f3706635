# The same product from conda-forge, on Linux with or without a GPU. Conda picks the CUDA that fits the driver.
# A V100 or a Pascal card needs CUDA 12 whatever the driver says: add `cuda-version=12` to the list.
#   conda env create -f environment.yml && conda activate cuda-clinic && clinic start
name: cuda-clinic
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - bubblewrap
  - charset-normalizer>=3.4
  - cuda-bindings>=12.9.2,<14
  - cuda-cccl
  - cuda-cudart-dev
  - cuda-nvcc
  - cuda-nvrtc
  - cuda-pathfinder>=1.4.2
  - cupy>=14,<15
  - gxx
  - ipywidgets>=7.7.1
  - jinja2>=3.1
  - jupyterlab>=4.2
  - llvmlite>=0.44
  - markdown-it-py>=3
  - matplotlib-base>=3.9
  - msgspec>=0.19
  - nbgrader>=0.9.5,<0.10
  - numpy>=2
  - pillow>=10
  - psutil>=5.9.5
  - pyelftools>=0.32
  - python-dateutil>=2.9
  - rich>=13
  - typer>=0.16
  - pip
  - pip:
      - tree-sitter>=0.25
      - tree-sitter-cuda>=0.21
      - ./conda # CUDA Clinic itself
