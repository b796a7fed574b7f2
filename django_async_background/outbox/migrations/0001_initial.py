from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="SavedJob",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("saved", models.FloatField()),
                ("position", models.IntegerField()),
                ("job", models.TextField()),
                ("aliases", models.TextField()),
            ],
            options={"default_permissions": ()},
        ),
    ]
