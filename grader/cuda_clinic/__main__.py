from cuda_clinic.cli import main

main()
