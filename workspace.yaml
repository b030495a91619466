load_from:
  - python_module:
      module_name: jobs.definitions
      working_directory: .
      location_name: graphrag
