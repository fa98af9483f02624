name: pgrecast check
description: Plans the pending migrations, and shows each risk and refusal at its line. It changes nothing.

inputs:
  database-url:
    description: A database that has the schema of the base branch.
    required: true
  folder:
    description: A folder of SQL migrations. Give either this or `command`.
    default: ""
  command:
    description: A framework's own migrate command, such as `python manage.py migrate`.
    default: ""
  deny:
    description: The kinds of statement that fail the check, separated by commas.
    default: ""
  flags:
    description: Further flags for pgrecast, separated by spaces, such as `--tool flyway`.
    default: ""

runs:
  using: composite
  steps:
    - name: Build pgrecast, unless it is installed
      shell: bash
      run: command -v pgrecast || cargo install --locked --path "$GITHUB_ACTION_PATH"
    - name: Plan the migrations
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/check"'
      env:
        DATABASE_URL: ${{ inputs.database-url }}
        FOLDER: ${{ inputs.folder }}
        COMMAND: ${{ inputs.command }}
        DENY: ${{ inputs.deny }}
        FLAGS: ${{ inputs.flags }}
