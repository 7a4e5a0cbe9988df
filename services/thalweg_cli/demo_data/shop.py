"""The tables of an online shop's data platform, and the jobs that write them."""

from typing import NamedTuple

WAREHOUSE = "snowflake://shop"
DATABASE = "postgres://shop-db:5432"
BROKERS = "kafka://shop-kafka:9092"
LAKE = "s3://shop-lake"


class Table(NamedTuple):
    namespace: str
    name: str
    owner: str
    description: str
    columns: str  # `name TYPE`, and after `=` its source columns, as `table.column`


class Step(NamedTuple):
    job: str
    output_key: str  # a key of TABLES. The inputs are derived from that table's source columns.
    minutes: float
    tests: tuple[str, ...] = ()  # `assertion column`


class Pipeline(NamedTuple):
    tool: str
    name: str
    steps: tuple[Step, ...]


def _copy_columns(source: str, columns: str) -> str:
    return ", ".join(f"{column} = {source}.{column.split()[0]}" for column in columns.split(", "))


_ORDERS = (
    "id BIGINT, customer_id BIGINT, product_id BIGINT, amount NUMERIC, status VARCHAR, placed_at TIMESTAMP"
)
_CUSTOMERS = "id BIGINT, email VARCHAR, country VARCHAR, joined_at TIMESTAMP"
_PRODUCTS = "id BIGINT, title VARCHAR, category VARCHAR, cost NUMERIC"
_REFUNDS = "id BIGINT, order_id BIGINT, amount NUMERIC, reason VARCHAR"
_CLICKS = "customer_id BIGINT, page VARCHAR, seen_at TIMESTAMP"

TABLES = {
    "db_orders": Table(DATABASE, "shop.public.orders", "checkout", "One row for each order.", _ORDERS),
    "db_customers": Table(DATABASE, "shop.public.customers", "accounts", "Registered customers.", _CUSTOMERS),
    "db_products": Table(DATABASE, "shop.public.products", "catalog", "What is for sale.", _PRODUCTS),
    "db_refunds": Table(DATABASE, "shop.public.refunds", "checkout", "Money paid back.", _REFUNDS),
    "clicks": Table(BROKERS, "web.clicks", "web", "Page views, as they happen.", _CLICKS),
    "lake_clicks": Table(
        LAKE, "bronze/clicks", "platform", "Page views, by hour.", _copy_columns("clicks", _CLICKS)
    ),
    "orders": Table(
        WAREHOUSE, "analytics.raw.orders", "platform", "A copy.", _copy_columns("db_orders", _ORDERS)
    ),
    "customers": Table(
        WAREHOUSE, "analytics.raw.customers", "platform", "A copy.", _copy_columns("db_customers", _CUSTOMERS)
    ),
    "products": Table(
        WAREHOUSE, "analytics.raw.products", "platform", "A copy.", _copy_columns("db_products", _PRODUCTS)
    ),
    "refunds": Table(
        WAREHOUSE, "analytics.raw.refunds", "platform", "A copy.", _copy_columns("db_refunds", _REFUNDS)
    ),
    "sessions": Table(
        LAKE,
        "silver/sessions",
        "web",
        "Page views less than half an hour apart.",
        "customer_id BIGINT = lake_clicks.customer_id, pages INTEGER = lake_clicks.page, "
        "began_at TIMESTAMP = lake_clicks.seen_at",
    ),
    "net_orders": Table(
        WAREHOUSE,
        "analytics.staging.net_orders",
        "analytics",
        "Orders, less their refunds.",
        "order_id BIGINT = orders.id, customer_id BIGINT = orders.customer_id, "
        "product_id BIGINT = orders.product_id, net NUMERIC = orders.amount refunds.amount, "
        "day DATE = orders.placed_at",
    ),
    "dim_customers": Table(
        WAREHOUSE,
        "analytics.marts.dim_customers",
        "analytics",
        "Customers, with what they have spent.",
        "customer_id BIGINT = customers.id, email VARCHAR = customers.email, "
        "country VARCHAR = customers.country, lifetime_value NUMERIC = net_orders.net",
    ),
    "daily_revenue": Table(
        WAREHOUSE,
        "analytics.marts.daily_revenue",
        "finance",
        "Revenue and margin by day and category.",
        "day DATE = net_orders.day, category VARCHAR = products.category, revenue NUMERIC = net_orders.net, "
        "margin NUMERIC = net_orders.net products.cost",
    ),
    "features": Table(
        LAKE,
        "gold/churn_features",
        "science",
        "What the churn model learns from.",
        "customer_id BIGINT = dim_customers.customer_id, spend NUMERIC = dim_customers.lifetime_value, "
        "visits INTEGER = sessions.began_at, depth NUMERIC = sessions.pages",
    ),
    "scores": Table(
        WAREHOUSE,
        "analytics.ml.churn_scores",
        "science",
        "How likely each customer is to leave.",
        "customer_id BIGINT = features.customer_id, "
        "risk FLOAT = features.spend features.visits features.depth",
    ),
    "report": Table(
        LAKE,
        "exports/board_report.csv",
        "finance",
        "The figures for the weekly meeting.",
        "day DATE = daily_revenue.day, revenue NUMERIC = daily_revenue.revenue",
    ),
    "audience": Table(
        BROKERS,
        "crm.win_back",
        "marketing",
        "Who gets a voucher.",
        "email VARCHAR = dim_customers.email, risk FLOAT = scores.risk",
    ),
}

STREAMING_STEP = Step("clicks_to_lake", "lake_clicks", 0)
PIPELINES = (
    Pipeline(
        "airflow",
        "extract_shop",
        (
            Step("copy_orders", "orders", 9),
            Step("copy_customers", "customers", 3),
            Step("copy_products", "products", 1),
            Step("copy_refunds", "refunds", 2),
        ),
    ),
    Pipeline(
        "dbt",
        "analytics",
        (
            Step("net_orders", "net_orders", 4, ("unique order_id", "not_null net")),
            Step("dim_customers", "dim_customers", 3, ("unique customer_id", "not_null email")),
            Step("daily_revenue", "daily_revenue", 2, ("not_null revenue",)),
        ),
    ),
    Pipeline(
        "spark",
        "churn",
        (
            Step("sessionize", "sessions", 17),
            Step("build_features", "features", 11),
            Step("score", "scores", 6),
        ),
    ),
    Pipeline("airflow", "publish", (Step("board_report", "report", 1), Step("win_back", "audience", 2))),
)
