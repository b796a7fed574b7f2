nightly_report:
  task: shop.tasks.sales_report
  cron: "0 3 * * *"
  worker: 2
  timeout: 10m

clear_sessions:
  command: clearsessions
  cron: "@daily"
